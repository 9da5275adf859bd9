AWSTemplateFormatVersion: "2010-09-09"
Description: bakery's bucket, its three policies, and a role for GitHub Actions. Deploy it in the region that bakes.

Parameters:
  Repository:
    Type: String
    Description: >-
      As in the token's subject: OWNER/NAME, or OWNER@ID/NAME@ID for a repository made since 2026-07-15.
      Empty makes no role.
    Default: ""
    AllowedPattern: ([\w.@-]+/[\w.@-]+)?
  Branch:
    Type: String
    Description: The only branch whose workflows may assume the role.
    Default: main
    AllowedPattern: '[\w./-]+'
  CreateOidcProvider:
    Type: String
    Description: An account has one provider for GitHub; say false if it exists.
    Default: "true"
    AllowedValues: ["true", "false"]
  CreateBucket:
    Type: String
    Description: Say false if a build has already made the bucket.
    Default: "true"
    AllowedValues: ["true", "false"]
  KmsKeyArns:
    Type: CommaDelimitedList
    Description: The keys of kms_key and kms_keys, if any.
    Default: ""
  ImageParameterArns:
    Type: CommaDelimitedList
    Description: Other accounts' SSM parameters that a recipe's base or any launch template names.
    Default: ""
  EcrRepositoryArns:
    Type: CommaDelimitedList
    Description: The ECR repositories that containers are pushed to or pulled from, if any. An ARN may end in *.
    Default: ""
  InstanceRoleArn:
    Type: String
    Description: The role of instance_profile, if any.
    Default: ""

Conditions:
  HasRepository: !Not [!Equals [!Ref Repository, ""]]
  MakesProvider: !And [!Condition HasRepository, !Equals [!Ref CreateOidcProvider, "true"]]
  MakesBucket: !Equals [!Ref CreateBucket, "true"]
  HasKeys: !Not [!Equals [!Join ["", !Ref KmsKeyArns], ""]]
  HasParameters: !Not [!Equals [!Join ["", !Ref ImageParameterArns], ""]]
  HasEcrRepositories: !Not [!Equals [!Join ["", !Ref EcrRepositoryArns], ""]]
  HasInstanceRole: !Not [!Equals [!Ref InstanceRoleArn, ""]]
  InGovCloud: !Equals [!Ref AWS::Partition, aws-us-gov]

Resources:
  Bucket:
    Type: AWS::S3::Bucket
    Condition: MakesBucket
    # A first deployment that fails must take its empty bucket along, or the second could not make it.
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketName: !Sub bakery-${AWS::AccountId}-${AWS::Region}
      VersioningConfiguration:
        Status: Enabled
      # An old version goes after 90 days, unless it is one of the last 10.
      LifecycleConfiguration:
        Rules:
          - Id: bakery-old-images
            Status: Enabled
            Prefix: images/
            NoncurrentVersionExpiration: {NoncurrentDays: 90, NewerNoncurrentVersions: 10}
          - Id: bakery-old-recipes
            Status: Enabled
            Prefix: recipes/
            NoncurrentVersionExpiration: {NoncurrentDays: 90, NewerNoncurrentVersions: 10}
          - Id: bakery-old-witnesses
            Status: Enabled
            Prefix: witnesses/
            NoncurrentVersionExpiration: {NoncurrentDays: 90, NewerNoncurrentVersions: 10}
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true

  ResolvePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Find bakery's images.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [ec2:DescribeImages]
            Resource: "*"
          - Effect: Allow
            Action: [ssm:GetParameter, ssm:GetParameters, ssm:GetParametersByPath]
            Resource:
              - !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:parameter/bakery
              - !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:parameter/bakery/*
              - !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:parameter/bakery-regions/*

  LaunchPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Run clusters, benchmarks and experiments. Attach the resolve policy too.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: Look
            Effect: Allow
            Action:
              - ec2:DescribeAccountAttributes
              - ec2:DescribeAddresses
              - ec2:DescribeAvailabilityZones
              - ec2:DescribeCapacityReservations
              - ec2:DescribeInstanceAttribute
              - ec2:DescribeInstanceTypeOfferings
              - ec2:DescribeInstanceTypes
              - ec2:DescribeInstances
              - ec2:DescribeInternetGateways
              - ec2:DescribeKeyPairs
              - ec2:DescribeLaunchTemplates
              - ec2:DescribePlacementGroups
              - ec2:DescribeReplaceRootVolumeTasks
              - ec2:DescribeRouteTables
              - ec2:DescribeSecurityGroups
              - ec2:DescribeSnapshots
              - ec2:DescribeSpotPriceHistory
              - ec2:DescribeSubnets
              - ec2:DescribeVolumes
              - ec2:DescribeVpcs
              - elasticfilesystem:DescribeFileSystems
              - elasticfilesystem:DescribeMountTargets
              - pricing:GetProducts
              - servicequotas:GetServiceQuota
            Resource: "*"
          - Sid: Make
            Effect: Allow
            Action:
              - ec2:AllocateAddress
              - ec2:CreateInternetGateway
              - ec2:CreatePlacementGroup
              - ec2:CreateSecurityGroup
              - ec2:CreateVpc
              - ec2:ImportKeyPair
              - ec2:RunInstances
              # EFS makes a mount target's interface as the caller.
              - ec2:CreateNetworkInterface
              - ec2:DescribeNetworkInterfaces
              - elasticfilesystem:CreateFileSystem
            Resource: "*"
          - Sid: TagWhileMaking
            Effect: Allow
            Action: [ec2:CreateTags]
            Resource: "*"
            Condition:
              "Null": {ec2:CreateAction: "false"}
          - Sid: TagAFileSystemWhileMaking
            Effect: Allow
            Action: [elasticfilesystem:TagResource]
            Resource: "*"
            Condition:
              StringEquals: {elasticfilesystem:CreateAction: CreateFileSystem}
          # A mount target opens a file system to the whole VPC.
          - Sid: MountOurFileSystems
            Effect: Allow
            Action: [elasticfilesystem:CreateMountTarget]
            Resource: "*"
            Condition:
              StringEquals: {aws:ResourceTag/bakery:role: efs}
          - Sid: ChangeWhatIsLeased
            Effect: Allow
            Action:
              - ec2:AssociateAddress
              - ec2:AuthorizeSecurityGroupEgress
              - ec2:AuthorizeSecurityGroupIngress
              - ec2:CreateReplaceRootVolumeTask
              - ec2:CreateTags
              - ec2:DeleteKeyPair
              - ec2:DeletePlacementGroup
              - ec2:DeleteSecurityGroup
              - ec2:DeleteTags
              - ec2:DeleteVolume
              - ec2:ModifyInstanceAttribute
              - ec2:ReleaseAddress
              - ec2:StartInstances
              - ec2:StopInstances
              - ec2:TerminateInstances
              - ssm:StartSession
            Resource: "*"
            Condition:
              "Null": {aws:ResourceTag/bakery:lease: "false"}
          - Sid: ChangeOurNetwork
            Effect: Allow
            Action:
              - ec2:AttachInternetGateway
              - ec2:AuthorizeSecurityGroupIngress
              - ec2:AssociateRouteTable
              - ec2:CreateRoute
              - ec2:CreateRouteTable
              - ec2:CreateSubnet
              - ec2:ModifyVpcAttribute
            Resource: "*"
            Condition:
              StringEquals: {aws:ResourceTag/bakery:role: [network, efs]}
          # These calls also name a resource that has no tag of ours; the statements above guard the other one.
          - Sid: UntaggedHalves
            Effect: Allow
            Action: [ec2:CreateRouteTable, ec2:CreateSubnet, ssm:StartSession]
            Resource:
              - !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:subnet/*
              - !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:route-table/*
              - !Sub arn:${AWS::Partition}:ssm:*::document/AWS-StartSSHSession
              - !Sub arn:${AWS::Partition}:ssm:*::document/AWS-StartPortForwardingSession
          # A swap needs the tag on its instance, and on a volume that it puts back. These are its other resources.
          - Sid: WhatASwapReadsAndMakes
            Effect: Allow
            Action: [ec2:CreateReplaceRootVolumeTask]
            Resource:
              - !Sub arn:${AWS::Partition}:ec2:*::image/*
              - !Sub arn:${AWS::Partition}:ec2:*::snapshot/*
              - !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:replace-root-volume-task/*
          - Sid: TheVolumeThatASwapMakes
            Effect: Allow
            Action: [ec2:CreateReplaceRootVolumeTask]
            Resource: !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:volume/*
            Condition:
              "Null": {aws:RequestTag/bakery:lease: "false"}
          # session-manager-plugin makes these calls. A channel opens only with the token of its session.
          - Sid: OpenSessionChannels
            Effect: Allow
            Action: [ssmmessages:OpenDataChannel]
            Resource: "*"
          - Sid: KeepOwnSessions
            Effect: Allow
            Action: [ssm:ResumeSession, ssm:TerminateSession]
            Resource: !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:session/*
            Condition:
              StringLike: {ssm:resourceTag/aws:ssmmessages:session-id: "${aws:userid}*"}
          - Effect: Allow
            Action: [iam:CreateServiceLinkedRole]
            Resource: "*"
            Condition:
              StringEquals:
                iam:AWSServiceName: [spot.amazonaws.com, ec2fleet.amazonaws.com, elasticfilesystem.amazonaws.com]
          - Effect: Allow
            Action: [s3:GetObject, s3:ListBucket]
            Resource:
              - !Sub arn:${AWS::Partition}:s3:::bakery-${AWS::AccountId}-${AWS::Region}
              - !Sub arn:${AWS::Partition}:s3:::bakery-${AWS::AccountId}-${AWS::Region}/*
          - Effect: Allow
            Action: [s3:PutObject]
            Resource:
              - !Sub arn:${AWS::Partition}:s3:::bakery-${AWS::AccountId}-${AWS::Region}/images/*/results/*
              - !Sub arn:${AWS::Partition}:s3:::bakery-${AWS::AccountId}-${AWS::Region}/recipes/*/claims.json
          - !If
            - HasKeys
            - Effect: Allow
              Action:
                - kms:CreateGrant
                - kms:Decrypt
                - kms:DescribeKey
                - kms:GenerateDataKeyWithoutPlaintext
                - kms:ReEncryptFrom
                - kms:ReEncryptTo
              Resource: !Ref KmsKeyArns
            - !Ref AWS::NoValue
          - !If
            - HasInstanceRole
            - Effect: Allow
              Action: [iam:PassRole]
              Resource: !Ref InstanceRoleArn
              Condition:
                StringEquals: {iam:PassedToService: ec2.amazonaws.com}
            - !Ref AWS::NoValue

  BakePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Bake, qualify, promote, publish and prune. Attach the other two policies too.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: LookAndMake
            Effect: Allow
            Action:
              - autoscaling:DescribeLaunchConfigurations
              - ec2:CopyImage
              - ec2:CreateFleet
              - ec2:CreateLaunchTemplate
              - ec2:DescribeImageAttribute
              - ec2:DescribeLaunchTemplateVersions
              - ec2:DescribeRegions
              - ec2:GetEbsEncryptionByDefault
              - ssm:DescribeParameters
            Resource: "*"
          - Sid: ImageOurBuilders
            Effect: Allow
            Action: [ec2:CreateImage, ec2:DeleteLaunchTemplate]
            Resource: "*"
            Condition:
              "Null": {aws:ResourceTag/bakery:lease: "false"}
          - Sid: WhatImagingMakes
            Effect: Allow
            Action: [ec2:CreateImage]
            Resource:
              - !Sub arn:${AWS::Partition}:ec2:*::image/*
              - !Sub arn:${AWS::Partition}:ec2:*::snapshot/*
          # Packer tags a spot builder's instance and volumes at launch, but its spot request only afterwards.
          - Sid: PackerTagsItsSpotRequest
            Effect: Allow
            Action: [ec2:CreateTags]
            Resource: !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:spot-instances-request/*
          - !If
            - InGovCloud
            # There Packer makes the image without tags, so they are added afterwards.
            - Sid: TagANewImage
              Effect: Allow
              Action: [ec2:CreateTags]
              Resource:
                - !Sub arn:${AWS::Partition}:ec2:*::image/*
                - !Sub arn:${AWS::Partition}:ec2:*::snapshot/*
              Condition:
                StringEquals: {aws:RequestTag/bakery:state: building}
            - !Ref AWS::NoValue
          - Sid: ChangeOurImages
            Effect: Allow
            Action:
              - ec2:CreateTags
              - ec2:DeleteSnapshot
              - ec2:DeleteTags
              - ec2:DeregisterImage
              - ec2:EnableImageDeprecation
              - ec2:ModifyImageAttribute
            Resource: "*"
            Condition:
              "Null": {aws:ResourceTag/bakery:recipe: "false"}
          - Effect: Allow
            Action: [ssm:GetParameter, ssm:GetParameters]
            Resource: !Sub arn:${AWS::Partition}:ssm:*::parameter/aws/service/*
          # prune spares an image that any parameter names.
          - Sid: ReadOurParameters
            Effect: Allow
            Action: [ssm:GetParameter, ssm:GetParameters]
            Resource: !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:parameter/*
          - !If
            - HasParameters
            - Effect: Allow
              Action: [ssm:GetParameter]
              Resource: !Ref ImageParameterArns
            - !Ref AWS::NoValue
          - !If
            - HasEcrRepositories
            - Sid: LogInToEcr
              Effect: Allow
              Action: [ecr:DescribeRepositoryCreationTemplates, ecr:GetAuthorizationToken]
              Resource: "*"
            - !Ref AWS::NoValue
          - !If
            - HasEcrRepositories
            - Sid: PushAndPull
              Effect: Allow
              Action:
                - ecr:BatchCheckLayerAvailability
                - ecr:BatchGetImage
                - ecr:CompleteLayerUpload
                - ecr:DescribeRepositories
                - ecr:GetDownloadUrlForLayer
                - ecr:InitiateLayerUpload
                - ecr:PutImage
                - ecr:UploadLayerPart
              Resource: !Ref EcrRepositoryArns
            - !Ref AWS::NoValue
          - Effect: Allow
            Action: [ssm:PutParameter]
            Resource:
              - !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:parameter/bakery/*
              - !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:parameter/bakery-regions/*
          - Effect: Allow
            Action:
              - s3:CreateBucket
              - s3:GetBucketVersioning
              - s3:GetLifecycleConfiguration
              - s3:GetObjectVersion
              - s3:ListBucketVersions
              - s3:PutBucketPublicAccessBlock
              - s3:PutBucketVersioning
              - s3:PutLifecycleConfiguration
              - s3:PutObject
            Resource:
              - !Sub arn:${AWS::Partition}:s3:::bakery-${AWS::AccountId}-${AWS::Region}
              - !Sub arn:${AWS::Partition}:s3:::bakery-${AWS::AccountId}-${AWS::Region}/*
          # prune deletes nothing else in the bucket.
          - Sid: TrimTheCacheOfCompiledComponents
            Effect: Allow
            Action: [s3:DeleteObjectVersion]
            Resource: !Sub arn:${AWS::Partition}:s3:::bakery-${AWS::AccountId}-${AWS::Region}/compiled/*

  GitHubProvider:
    Type: AWS::IAM::OIDCProvider
    Condition: MakesProvider
    Properties:
      Url: https://token.actions.githubusercontent.com
      ClientIdList: [sts.amazonaws.com]

  GitHubRole:
    Type: AWS::IAM::Role
    Condition: HasRepository
    Properties:
      # A job lasts up to six hours, and its credentials are not refreshed.
      MaxSessionDuration: 25200
      ManagedPolicyArns: [!Ref ResolvePolicy, !Ref LaunchPolicy, !Ref BakePolicy]
      # Whoever may read a parameter may also decrypt it, if it has AWS's default key. bakery never does.
      Policies:
        - PolicyName: NoSecureStrings
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Deny
                Action: [kms:Decrypt]
                Resource: "*"
                Condition:
                  "Null": {kms:EncryptionContext:PARAMETER_ARN: "false"}
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRoleWithWebIdentity
            Principal:
              Federated: !If
                - MakesProvider
                - !Ref GitHubProvider
                - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:oidc-provider/token.actions.githubusercontent.com
            Condition:
              StringEquals:
                token.actions.githubusercontent.com:aud: sts.amazonaws.com
                token.actions.githubusercontent.com:sub: !Sub repo:${Repository}:ref:refs/heads/${Branch}

Outputs:
  RoleArn:
    Condition: HasRepository
    Description: For the repository variable BAKERY_ROLE_ARN.
    Value: !GetAtt GitHubRole.Arn
  ResolvePolicyArn:
    Value: !Ref ResolvePolicy
  LaunchPolicyArn:
    Value: !Ref LaunchPolicy
  BakePolicyArn:
    Value: !Ref BakePolicy
